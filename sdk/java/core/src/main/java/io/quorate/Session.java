package io.quorate;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Consumer;

/**
 * One incarnation's side of the worker protocol. It has no I/O, clock or lock: times are milliseconds on the
 * caller's monotonic clock. The caller has one poll and one update in flight at most, and passes in only answers.
 * After a failure it just asks for the next request, which repeats all that is unanswered.
 */
final class Session {
    static final long NEVER = Long.MAX_VALUE;
    static final int BATCH = 2000;
    /** Of the tails and results in one update, before its last report. */
    static final int REPORT_BYTES = 4 << 20;
    /** How long a drained worker tries to deliver results. */
    static final long PATIENCE_WITH_RESULTS = 10_000;
    /** How long it tries when all that it has left to say is that it is leaving. */
    static final long PATIENCE_WITHOUT_RESULTS = 2000;
    private static final long LONGEST_WAIT = 500;

    /** Starts an attempt without blocking. Each is answered by one call of {@link Session#finished}. */
    interface Launcher {
        /** Gives what tells the attempt to stop, which is called once at most. */
        Consumer<StopReason> launch(Session session, Grant grant);
    }

    private enum Mode { SERVING, DRAINING, STOPPING, LEAVING, DONE }

    private enum Stage { CLAIMED, RUNNING, ENDED }

    private enum Slot { NONE, SCHEDULED, TIMER }

    /** A ticket, from its claim until the cluster has acknowledged its end. */
    private static final class Held {
        final String ticket;
        Stage stage = Stage.CLAIMED;
        Slot slot = Slot.NONE;
        /** The first sending, since any of them may be the one that was committed. */
        long claimed;
        long asked;
        boolean stopped;
        Grant grant;
        Consumer<StopReason> stopper;
        long timeout;
        long alarm;
        /** Null disowns. */
        Report report;

        Held(String ticket) {
            this.ticket = ticket;
        }
    }

    final String incarnation;
    private final int slots;
    private final int timerSlots;
    private final Launcher launcher;
    private final Offers scheduledOffers = new Offers();
    private final Offers timerOffers = new Offers();
    private final Map<String, Held> held = new HashMap<>();
    /** Every running attempt. A renewal leaves these alone; one that is looked at too early gets a new time. */
    private final TreeSet<Held> alarms =
            new TreeSet<>(Comparator.<Held>comparingLong(each -> each.alarm).thenComparing(each -> each.ticket));
    /** How many running attempts have each hold. */
    private final TreeMap<Long, Integer> holds = new TreeMap<>();
    private final Queue<Held> ended = new ArrayDeque<>();
    // What has been sent and not answered.
    private final List<Report> reports = new ArrayList<>();
    private final List<String> disowned = new ArrayList<>();
    private final List<String> claims = new ArrayList<>();
    private int reportBytes;
    private boolean leaving;

    private Mode mode = Mode.SERVING;
    /** When the drain runs out; or, once leaving, when that began or an update was last answered. */
    private long mark;
    private boolean connected;
    private boolean replaced;
    private boolean uploading;
    private long renewed = Long.MIN_VALUE;
    private long sequence;
    private int slotsTaken;
    private int timerSlotsTaken;

    Session(String incarnation, int slots, Launcher launcher) {
        this.incarnation = incarnation;
        this.slots = slots;
        this.timerSlots = Math.max(1, slots - (slots + 3) / 4);
        this.launcher = launcher;
    }

    /** The poll to send now, or null. */
    Poll poll(long now) {
        tick(now);
        if (isSilent() || leaving) {
            return null;
        }
        long wait = holds.isEmpty() ? LONGEST_WAIT : Math.min(LONGEST_WAIT, holds.firstKey() / 6);
        // Declaring and leaving both wait for the first answer.
        return new Poll(this, now, mode != Mode.SERVING, connected ? wait : 0);
    }

    void polled(Poll poll, Poll.Work work, long now) {
        // Nothing may be added to the last update, since a repeat of it is answered and not applied.
        if (!accept(poll.sent, now) || leaving) {
            return;
        }
        connected = true;
        if (mode == Mode.SERVING) {
            queue(work.offers, scheduledOffers, now);
            queue(work.timerOffers, timerOffers, now);
        }
        for (String ticket : work.stops) {
            Held each = held.get(ticket);
            if (each == null) {
                scheduledOffers.remove(ticket);
                timerOffers.remove(ticket);
                end(held.computeIfAbsent(ticket, Held::new), null);
            } else {
                stop(each, StopReason.CANCELLED);
            }
        }
    }

    /** The update to send now, or null. */
    Update update(long now) {
        tick(now);
        if (isSilent()) {
            return null;
        }
        addEnds();
        addClaims(scheduledOffers, Slot.SCHEDULED, now);
        addClaims(timerOffers, Slot.TIMER, now);
        // A first poll that it overtook would register a worker that never leaves.
        leaving = mode == Mode.LEAVING && connected && claims.isEmpty() && ended.isEmpty();
        if (reports.isEmpty() && disowned.isEmpty() && claims.isEmpty() && !leaving) {
            return null;
        }
        sequence++;
        return new Update(this, now, sequence, reports, disowned, claims, leaving);
    }

    void updated(Update update, List<Grant> grants, long now) {
        if (!accept(update.sent, now)) {
            return;
        }
        reports.forEach(report -> held.remove(report.ticket));
        disowned.forEach(held::remove);
        for (Grant grant : grants) {
            take(grant, update.sent, now);
        }
        for (String ticket : claims) {
            if (held.get(ticket).stage == Stage.CLAIMED) {
                free(held.remove(ticket));
            }
        }
        reports.clear();
        reportBytes = 0;
        disowned.clear();
        claims.clear();
        if (leaving) {
            mode = Mode.DONE;
        } else if (mode == Mode.LEAVING) {
            mark = now;
        }
    }

    /** An attempt has really ended, or with a null report, surely never began. */
    void finished(String ticket, Report report) {
        Held each = held.get(ticket);
        alarms.remove(each);
        holds.computeIfPresent(each.grant.hold, (hold, count) -> count > 1 ? count - 1 : null);
        end(each, report);
    }

    /** While ended attempts have output to upload it does not leave, since the cluster would soon refuse that. */
    void setUploading(boolean any) {
        uploading = any;
    }

    /** Takes slots out of use while the output of ended attempts is uploaded. A negative count gives them back. */
    void withholdSlots(int count) {
        slotsTaken += count;
    }

    /** The cluster has replaced or forgotten this incarnation. */
    void replace(long now) {
        ringAlarms(now);
        replaced = true;
        stopAll(StopReason.WORKER_LOST);
    }

    /** Claims nothing more, and stops what still runs at {@code until}. */
    void drain(long until) {
        scheduledOffers.clear();
        timerOffers.clear();
        if (mode == Mode.SERVING) {
            mode = Mode.DRAINING;
            mark = until;
        }
    }

    /** Acts on every deadline that has passed. */
    void tick(long now) {
        ringAlarms(now);
        if (mode == Mode.SERVING) {
            return;
        }
        if (alarms.isEmpty() && replaced) {
            mode = Mode.DONE;
        } else if (alarms.isEmpty() && !uploading && (mode == Mode.DRAINING || mode == Mode.STOPPING)) {
            mode = Mode.LEAVING;
            mark = now;
        } else if (mode == Mode.DRAINING && mark <= now) {
            mode = Mode.STOPPING;
            stopAll(StopReason.WORKER_STOPPED);
        } else if (mode == Mode.LEAVING && mark + patience() <= now) {
            mode = Mode.DONE;
        }
    }

    /** When to call {@link #tick} next. */
    long deadline() {
        long alarm = alarms.isEmpty() ? NEVER : alarms.first().alarm;
        if (mode == Mode.DRAINING) {
            return Math.min(alarm, mark);
        }
        return mode == Mode.LEAVING ? mark + patience() : alarm;
    }

    int running() {
        return alarms.size();
    }

    boolean isServing() {
        return mode == Mode.SERVING;
    }

    /** Its last update has been sent. */
    boolean isLeaving() {
        return leaving;
    }

    /** A poll has been answered, and the cluster has not replaced it since. */
    boolean isConnected() {
        return connected && !replaced;
    }

    /** A new incarnation tells the cluster that this one's attempts are dead, so it waits until they are. */
    boolean needsSuccessor() {
        return replaced && alarms.isEmpty() && mode == Mode.SERVING;
    }

    /** It has drained, and has either said its last word or given up trying. */
    boolean isDone() {
        return mode == Mode.DONE;
    }

    /** The results that the cluster has not acknowledged. */
    List<Report> unsent() {
        List<Report> unsent = new ArrayList<>(reports);
        ended.stream().map(each -> each.report).filter(Objects::nonNull).forEach(unsent::add);
        return unsent;
    }

    private boolean isSilent() {
        return replaced || isDone();
    }

    private long patience() {
        return held.isEmpty() ? PATIENCE_WITHOUT_RESULTS : PATIENCE_WITH_RESULTS;
    }

    private boolean accept(long sent, long now) {
        // Before the renewal, which must not revive an attempt whose hold has run out.
        ringAlarms(now);
        if (isSilent()) {
            return false;
        }
        renewed = Math.max(renewed, sent);
        return true;
    }

    private void queue(List<String> tickets, Offers offers, long now) {
        for (String ticket : tickets) {
            if (!held.containsKey(ticket)) {
                offers.add(ticket, now);
            }
        }
    }

    private void addEnds() {
        while (!ended.isEmpty() && Math.max(reports.size(), disowned.size()) < BATCH && reportBytes < REPORT_BYTES) {
            Held each = ended.remove();
            free(each);
            if (each.report == null) {
                disowned.add(each.ticket);
            } else {
                reports.add(each.report);
                reportBytes += each.report.bytes();
            }
        }
    }

    private void addClaims(Offers offers, Slot slot, long now) {
        while (claims.size() < BATCH && slotsTaken < slots && (slot != Slot.TIMER || timerSlotsTaken < timerSlots)) {
            String ticket = offers.next(now);
            if (ticket == null) {
                return;
            }
            Held each = new Held(ticket);
            each.slot = slot;
            each.claimed = now;
            slotsTaken++;
            timerSlotsTaken += slot == Slot.TIMER ? 1 : 0;
            held.put(ticket, each);
            claims.add(ticket);
        }
    }

    private void free(Held each) {
        slotsTaken -= each.slot == Slot.NONE ? 0 : 1;
        timerSlotsTaken -= each.slot == Slot.TIMER ? 1 : 0;
    }

    /** Starts or disowns what an update that was sent at {@code asked} has been granted. */
    private void take(Grant grant, long asked, long now) {
        Held each = held.get(grant.ticket);
        if (each == null || each.stage != Stage.CLAIMED) {
            return;
        }
        each.asked = asked;
        // A poll answered since does not count: the hold may have run out before it.
        if (each.stopped || mode != Mode.SERVING || grant.stopAt(each.claimed, each.asked, asked) <= now) {
            end(each, null);
            return;
        }
        each.stage = Stage.RUNNING;
        each.grant = grant;
        each.timeout = grant.timeout == NEVER ? NEVER : now + grant.timeout;
        each.alarm = Math.min(each.timeout, grant.stopAt(each.claimed, each.asked, renewed));
        alarms.add(each);
        holds.merge(grant.hold, 1, Integer::sum);
        each.stopper = launcher.launch(this, grant);
    }

    private void end(Held each, Report report) {
        each.stage = Stage.ENDED;
        each.report = report;
        ended.add(each);
    }

    private void ringAlarms(long now) {
        while (!alarms.isEmpty() && alarms.first().alarm <= now) {
            Held each = alarms.pollFirst();
            long lost = each.grant.stopAt(each.claimed, each.asked, renewed);
            long due = Math.min(lost, each.timeout);
            each.alarm = due <= now ? NEVER : due;
            alarms.add(each);
            if (due <= now) {
                stop(each, each.timeout <= lost ? StopReason.TIMEOUT : StopReason.WORKER_LOST);
            }
        }
    }

    /** The first reason stands. */
    private void stop(Held each, StopReason reason) {
        if (each.stage == Stage.RUNNING && !each.stopped) {
            each.stopper.accept(reason);
        }
        each.stopped = true;
    }

    private void stopAll(StopReason reason) {
        alarms.forEach(each -> stop(each, reason));
    }
}
