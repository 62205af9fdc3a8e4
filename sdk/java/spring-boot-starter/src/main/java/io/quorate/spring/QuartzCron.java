package io.quorate.spring;

import io.quorate.Job;
import java.util.function.Consumer;

/** Cron expressions that were written for Quartz's own parser, which ElasticJob uses too. */
public final class QuartzCron {
    private QuartzCron() {}

    /**
     * Gives a job the times at which Quartz fires this expression. Quartz passes over a step of 0 and a step after a
     * name, where the cluster would refuse the first and obey the second. So they are taken out, with a remark.
     */
    public static Job schedule(Job job, String expression, Consumer<String> remarks) {
        String written = expression.trim().replaceAll("\\s+", " ");
        String read = written.replaceAll("(?<![^ ,])/0+(?![^ ,])", "*")
                .replaceAll("/0+(?![^ ,])", "")
                .replaceAll("(?<![^ ,])(\\p{Alpha}[^ ,/]*)/[^ ,]*", "$1");
        if (!read.equals(written)) {
            remarks.accept("Quartz ignores a step in \"" + written + "\", so it is declared as \"" + read + "\"");
        }
        return job.cron(read, "quartz");
    }
}
