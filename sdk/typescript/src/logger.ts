/** Where a worker says what happens to it. */

/** `console` fits this, and so do pino's and winston's loggers. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** It writes only to standard error, since standard output may be the application's data. */
export const defaultLogger: Logger = {
  info: (message) => console.error(`quorate: ${message}`),
  warn: (message) => console.error(`quorate: warning: ${message}`),
  error: (message) => console.error(`quorate: error: ${message}`),
};
