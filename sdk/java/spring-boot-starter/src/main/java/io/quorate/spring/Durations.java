package io.quorate.spring;

import java.time.Duration;
import java.time.format.DateTimeParseException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads durations as job files spell them, and in ISO 8601 as Spring does. A bare number could mean anything. */
final class Durations {
    private static final Pattern FORM = Pattern.compile(
            "(?i)(?:(\\d{1,9})d)?(?:(\\d{1,9})h)?(?:(\\d{1,9})m(?!s))?(?:(\\d{1,12})s)?(?:(\\d{1,15})ms)?");
    private static final long[] UNITS = {86_400_000, 3_600_000, 60_000, 1000, 1};

    private Durations() {}

    static Duration parse(String place, String text) {
        Matcher parts = FORM.matcher(text.replace(" ", ""));
        if (parts.matches()) {
            long millis = 0;
            for (int i = 0; i < UNITS.length; i++) {
                millis += parts.group(i + 1) == null ? 0 : Long.parseLong(parts.group(i + 1)) * UNITS[i];
            }
            return Duration.ofMillis(millis);
        }
        try {
            return Duration.parse(text);
        } catch (DateTimeParseException e) {
            throw new IllegalArgumentException(
                    place + ": \"" + text + "\" is not a duration such as 500ms, 90s, 1h30m or 7d", e);
        }
    }
}
