package io.quorate.spring;

import io.quorate.Job;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What a {@link ServedJob} runs. It ends the job's description, as {@code [CLASS]} or {@code [CLASS NAME]}, so that
 * another version of the application can tell whether one of its own jobs may do the same work.
 */
final class Origin {
    private static final Pattern ENDING = Pattern.compile(" \\[([^ \\[\\]]+)(?: ([^\\[\\]]+))?]$");

    final String className;
    /** Jobs that share it are schedules of one piece of work. */
    final String name;

    Origin(String className, String name) {
        this.className = className;
        this.name = name.replace('[', '(').replace(']', ')');
    }

    /** A job whose description was edited could run anything. */
    static Origin of(Job job) {
        Matcher ending = ENDING.matcher(job.description());
        return !ending.find() ? null
                : new Origin(ending.group(1), ending.group(2) == null ? ending.group(1) : ending.group(2));
    }

    static boolean sameCode(Job old, Job own) {
        Origin one = of(old);
        Origin other = of(own);
        return one != null && other != null && one.name.equals(other.name);
    }

    /**
     * It is not if this version still has the old job's work under other jobs, or has its class and does not run it:
     * then the old job belongs to instances with other profiles or settings.
     */
    static boolean mayBeRenamed(Job old, Job own, Set<String> ownNames, ClassLoader loader) {
        Origin one = of(old);
        Origin other = of(own);
        if (one == null || other == null || one.name.equals(other.name)) {
            return true;
        }
        return !ownNames.contains(one.name) && (one.className.equals(other.className) || one.isGone(loader));
    }

    String ending() {
        return " [" + className + (name.equals(className) ? "" : " " + name) + "]";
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
