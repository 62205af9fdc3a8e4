package io.quorate;

import java.util.logging.Level;
import java.util.logging.Logger;

/** The SDK's own log, through java.util.logging so that it brings no logging library. */
final class Log {
    private static final Logger LOGGER = Logger.getLogger("io.quorate");

    private Log() {}

    static void fine(String message, Throwable cause) {
        write(Level.FINE, message, cause);
    }

    static void info(String message) {
        write(Level.INFO, message, null);
    }

    static void warning(String message) {
        write(Level.WARNING, message, null);
    }

    static void error(String message, Throwable cause) {
        write(Level.SEVERE, message, cause);
    }

    private static void write(Level level, String message, Throwable cause) {
        // The JVM removes all log handlers as it begins to exit, which is just when a worker drains.
        boolean unheard = LOGGER.getHandlers().length == 0 && Logger.getLogger("").getHandlers().length == 0;
        if (unheard && level.intValue() >= Level.WARNING.intValue()) {
            System.err.println("quorate: " + message + (cause == null ? "" : ": " + cause));
        } else {
            LOGGER.logp(level, LOGGER.getName(), null, message, cause);
        }
    }
}
