package example;

import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import io.quorate.Timer;
import io.quorate.TimerStatus;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Books, moves and cancels meetings by the lines on its standard input, and sends a reminder before each. */
public final class Meetings {
    private static final String JOB = "meeting-reminders";
    private static final Duration NOTICE = Duration.ofMinutes(1);
    private static final Pattern BOOKING = Pattern.compile("(?:book|move) +(\\S+) +(\\d{1,9})");
    private static final Pattern CANCELLING = Pattern.compile("cancel +(\\S+)");

    private final Diary diary;
    private final QuorateClient client;

    private Meetings(Diary diary, QuorateClient client) {
        this.diary = diary;
        this.client = client;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        QuorateCluster cluster = QuorateCluster.fromEnvironment();
        Diary diary = new Diary(Paths.get(args.length > 0 ? args[0] : "meetings.properties"));
        QuorateWorker.Builder reminders = QuorateWorker.builder(cluster, "meetings")
                .job(Job.named(JOB).retries(3), Meetings::remind);
        try (QuorateClient client = new QuorateClient(cluster); QuorateWorker worker = reminders.start()) {
            // A timer needs its job, which the worker declares once it has reached the cluster.
            while (!worker.awaitReady(Duration.ofSeconds(5))) {
                System.out.println("waiting for the cluster");
            }
            Meetings meetings = new Meetings(diary, client);
            meetings.reload();
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(meetings.obey(line.trim()));
            }
        }
    }

    private static void remind(JobContext context) {
        System.out.println("reminder: " + context.timer() + " starts at " + context.payload());
    }

    /** The diary is written before the cluster is told, so this repairs whatever a crash left half done. */
    private void reload() {
        List<Timer> timers = new ArrayList<>();
        for (Diary.Meeting meeting : diary.all()) {
            if (meeting.isCancelled()) {
                client.cancelTimer(JOB, meeting.name, meeting.version);
            } else {
                timers.add(reminder(meeting));
            }
        }
        client.putTimers(JOB, timers);
        System.out.println("reloaded " + timers.size() + " meetings");
    }

    private String obey(String line) throws IOException {
        Matcher booking = BOOKING.matcher(line);
        if (booking.matches()) {
            Instant start = Instant.now().plusSeconds(Long.parseLong(booking.group(2)));
            return client.putTimer(JOB, reminder(diary.set(booking.group(1), start))).toString();
        }
        Matcher cancelling = CANCELLING.matcher(line);
        if (cancelling.matches()) {
            Diary.Meeting meeting = diary.set(cancelling.group(1), null);
            return client.cancelTimer(JOB, meeting.name, meeting.version).map(TimerStatus::toString)
                    .orElse("there is no such meeting");
        }
        return "type: book NAME SECONDS, move NAME SECONDS, or cancel NAME";
    }

    /** The same meeting always gives the same timer, which is what makes putting it again harmless. */
    private static Timer reminder(Diary.Meeting meeting) {
        return Timer.at(meeting.name, meeting.start.minus(NOTICE))
                .payload(meeting.start.toString())
                .expires(meeting.start)
                .version(meeting.version);
    }
}
