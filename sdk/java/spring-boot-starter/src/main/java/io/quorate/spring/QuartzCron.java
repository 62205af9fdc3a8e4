package io.quorate.spring;

import io.quorate.Job;
import java.util.function.Consumer;

/** Cron expressions that were written for Quartz's own parser, which ElasticJob uses too. */
public final class QuartzCron {
    private QuartzCron() {}

    /**
     * Gives a job the times at which Quartz fires this expression. Quartz passes over a step after a name, which the
     * cluster would obey. A step of 0, which the cluster would refuse, leaves only the first number of a range, and
     * all values of a star. So such steps are taken out, with a remark.
     */
    public static Job schedule(Job job, String expression, Consumer<String> remarks) {
        String written = expression.trim().replaceAll("\\s+", " ");
        String read = written.replaceAll("(?<![^ ,])(\\p{Alpha}[^ ,/]*)/[^ ,]*", "$1")
                .replaceAll("(?<![^ ,])\\*?/0+(?![^ ,])", "*")
                .replaceAll("(-\\d+)?/0+(?![^ ,])", "");
        if (!read.equals(written)) {
            remarks.accept("Quartz ignores a step in \"" + written + "\", so it is declared as \"" + read + "\"");
        }
        return job.cron(read, "quartz");
    }
}
