package io.quorate.spring;

import io.quorate.Job;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What a {@link ServedJob} runs, and with what data. It ends the job's description, as {@code [CLASS NAME] #DIGEST}, so
 * that another version of the application can tell whether one of its own jobs may do the same work. A name that is the
 * class's is left out, and so is the digest of no data.
 */
final class JobCode {
    private static final Pattern ENDING =
            Pattern.compile(" \\[([^ \\[\\]]+)(?: ([^\\[\\]]+))?](?: #(\\p{XDigit}+))?$");
    /** The data may hold a password, so the digest is too short to confirm a guess at one. */
    private static final int DIGEST_DIGITS = 4;

    /** Jobs that share it are schedules of one piece of work. */
    final String name;
    private final String className;
    private final String digest;

    JobCode(String className, String name, Map<String, String> data) {
        this(className, name, data.isEmpty() ? "" : digest(data));
    }

    private JobCode(String className, String name, String digest) {
        this.className = className;
        this.name = name.replace('[', '(').replace(']', ')');
        this.digest = digest;
    }

    /** It uses the JDK alone, since the Quartz module also runs without Spring. */
    private static String digest(Map<String, String> data) {
        byte[] text = new TreeMap<>(data).toString().getBytes(StandardCharsets.UTF_8);
        return UUID.nameUUIDFromBytes(text).toString().substring(0, DIGEST_DIGITS);
    }

    /** A job whose description was edited could run anything. */
    private static JobCode of(Job job) {
        Matcher ending = ENDING.matcher(job.description());
        return !ending.find() ? null
                : new JobCode(ending.group(1), ending.group(2) == null ? ending.group(1) : ending.group(2),
                        ending.group(3) == null ? "" : ending.group(3));
    }

    static boolean sameCode(Job old, Job own) {
        JobCode one = of(old);
        JobCode other = of(own);
        return one != null && other != null && one.name.equals(other.name) && one.digest.equals(other.digest);
    }

    /**
     * It may be if both are schedules of one piece of work, if both run one class, or if the old job's class is gone.
     * Their data says nothing, since one deploy may change that too. An old job is accounted for if {@code ownWork} has
     * its name, as when it has only gained triggers.
     */
    static boolean mayBeRenamed(Job old, Job own, Set<String> ownWork, ClassLoader loader) {
        JobCode one = of(old);
        JobCode other = of(own);
        if (one == null || other == null || one.name.equals(other.name)) {
            return true;
        }
        return !ownWork.contains(old.name()) && (one.className.equals(other.className) || one.isGone(loader));
    }

    String ending() {
        return " [" + className + (name.equals(className) ? "" : " " + name) + "]"
                + (digest.isEmpty() ? "" : " #" + digest);
    }

    private boolean isGone(ClassLoader loader) {
        try {
            Class.forName(className, false, loader);
            return false;
        } catch (ClassNotFoundException | LinkageError e) {
            return true;
        }
    }
}
