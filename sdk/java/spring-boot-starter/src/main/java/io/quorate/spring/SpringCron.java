package io.quorate.spring;

import java.time.Duration;
import java.time.LocalDateTime;
import java.util.Locale;
import java.util.regex.Pattern;
import org.springframework.scheduling.support.CronExpression;

/** Reads Spring's cron, and refuses the few forms for which the cluster's dialect computes other days. */
final class SpringCron {
    private static final Pattern SUNDAY_TO_SUNDAY = Pattern.compile("(0*7|SUN)-(0*7|SUN)(/.*)?");
    private static final Pattern NEAR_THE_MONTHS_END = Pattern.compile("0*(28|29|30|31)W|L-0*(28|29|30)");

    private SpringCron() {}

    /** Takes an expression that Spring has accepted, and gives it back. */
    static String checked(String expression) {
        String[] fields = expression.toUpperCase(Locale.ROOT).trim().split("\\s+");
        if (fields.length == 6) {
            refuse(fields[3], NEAR_THE_MONTHS_END, "can fall outside its month, where Spring and Quorate choose"
                    + " different days; for the last weekday, write LW");
            refuse(fields[5], SUNDAY_TO_SUNDAY, "is every day in some versions of Spring, and Sunday in others;"
                    + " write * or SUN");
        }
        return expression;
    }

    /** The least time between two of its times, by its seconds alone. So it is a minute at most. */
    static Duration shortestGap(String expression) {
        String seconds = expression.trim().startsWith("@") ? "0" : expression.trim().split("\\s+")[0];
        CronExpression eachMinute = CronExpression.parse(seconds + " * * * * *");
        LocalDateTime time = eachMinute.next(LocalDateTime.of(2000, 1, 1, 0, 0));
        LocalDateTime end = time.plusMinutes(1);
        Duration shortest = Duration.ofMinutes(1);
        while (time.isBefore(end)) {
            Duration gap = Duration.between(time, eachMinute.next(time));
            shortest = gap.compareTo(shortest) < 0 ? gap : shortest;
            time = time.plus(gap);
        }
        return shortest;
    }

    private static void refuse(String field, Pattern form, String reason) {
        for (String item : field.split(",")) {
            if (form.matcher(item).matches()) {
                throw new IllegalArgumentException("cron: " + item + " " + reason);
            }
        }
    }
}
