import java.text.ParseException;
import java.time.Instant;
import java.util.Date;
import java.util.Random;
import java.util.StringJoiner;
import java.util.TimeZone;
import org.quartz.CronExpression;

/**
 * Prints seeded cron expressions with the times that Quartz gives them: expression, zone, start and
 * the next five times, separated by tabs. Fewer times mean that the schedule ends.
 *
 * <p>With quartz-2.3.2.jar from Maven Central: {@code java -cp quartz-2.3.2.jar Record.java 400 >
 * times.tsv}
 */
public final class Record {
    private static final Random RANDOM = new Random(1);
    private static final String[] NO_NAMES = {};
    private static final String[] MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split(" ");
    private static final String[] WEEKDAYS = "SUN MON TUE WED THU FRI SAT".split(" ");

    public static void main(String[] arguments) {
        for (int left = Integer.parseInt(arguments[0]); left > 0; ) {
            String zone = pick("UTC", "Asia/Shanghai", "GMT+05:30", "America/New_York", "Europe/Berlin");
            Date time = new Date(1000L * between(1_800_000_000, 1_900_000_000));
            CronExpression cron;
            try {
                cron = new CronExpression(expression());
            } catch (ParseException refusedByQuartz) {
                continue;
            }
            cron.setTimeZone(TimeZone.getTimeZone(zone));
            StringJoiner row = new StringJoiner("\t").add(cron.toString()).add(zone).add(text(time));
            for (int count = 0; count < 5 && (time = cron.getTimeAfter(time)) != null; count++) {
                row.add(text(time));
            }
            System.out.println(row);
            left--;
        }
    }

    private static String expression() {
        boolean byWeekday = RANDOM.nextBoolean();
        return String.join(" ",
                pick("0", "0", field(0, 59, NO_NAMES)),
                pick("0", "30", field(0, 59, NO_NAMES)),
                field(0, 23, NO_NAMES),
                byWeekday ? "?" : monthDay(),
                pick("*", field(1, 12, MONTHS)),
                byWeekday ? weekday() : "?") + pick("", "", " *", " " + years());
    }

    private static String monthDay() {
        // Quartz 2.3.2 never answers for L-29W.
        String special = pick("L", "LW", "L-" + between(1, 30), "L-" + between(1, 25) + "W", between(1, 31) + "W");
        return pick(special, field(1, 31, NO_NAMES));
    }

    private static String weekday() {
        String day = pick("" + between(1, 7), pick(WEEKDAYS));
        return pick(pick("L", day + "L", day + "#" + between(1, 5)), field(1, 7, WEEKDAYS));
    }

    private static String years() {
        int year = between(2026, 2034);
        String range = year + "-" + (year + between(0, 6));
        return pick("" + year, range, range + "/2", year + "/3", year + "," + (year + 4), "*/2");
    }

    private static String field(int least, int most, String[] names) {
        String list = item(least, most, names) + "," + item(least, most, names);
        return pick("*", list, item(least, most, names), item(least, most, names));
    }

    /** The ends of a range are drawn apart, so half of the ranges wrap around. */
    private static String item(int least, int most, String[] names) {
        boolean named = names.length > 0 && RANDOM.nextBoolean();
        String from = named ? pick(names) : "" + between(least, most);
        String to = named ? pick(names) : "" + between(least, most);
        String step = "/" + between(1, most);
        return pick(from, from, from + "-" + to, from + "-" + to + step, from + step, pick("*", "0", "") + step);
    }

    private static int between(int least, int most) {
        return least + RANDOM.nextInt(most - least + 1);
    }

    private static String pick(String... choices) {
        return choices[RANDOM.nextInt(choices.length)];
    }

    private static String text(Date time) {
        return Instant.ofEpochMilli(time.getTime()).toString();
    }
}
