package io.quorate.spring;

import java.util.Locale;
import java.util.regex.Pattern;

/** Refuses the few cron forms for which Spring computes other days than the cluster's {@code spring} dialect. */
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

    private static void refuse(String field, Pattern form, String reason) {
        for (String item : field.split(",")) {
            if (form.matcher(item).matches()) {
                throw new IllegalArgumentException("cron: " + item + " " + reason);
            }
        }
    }
}
