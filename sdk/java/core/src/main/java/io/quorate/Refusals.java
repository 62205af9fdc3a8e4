package io.quorate;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/**
 * Finds the jobs that the cluster refuses, and declares the rest. A call is all or none. Where a refusal does not say
 * which job caused it, the batch is halved until that job stands alone.
 */
final class Refusals {
    private Refusals() {}

    /** Gives a message for each refused job. A failure that is not about a job passes on to the caller. */
    static List<String> isolate(List<Job> jobs, Consumer<List<Job>> declare) {
        Map<Job, String> refused = new LinkedHashMap<>();
        List<Job> rest = jobs;
        while (!rest.isEmpty()) {
            refused.clear();
            bisect(rest, declare, refused);
            // A child that was sent before its parent is taken in the next pass.
            rest = refused.size() < rest.size() ? new ArrayList<>(refused.keySet()) : new ArrayList<>();
        }
        return refused.entrySet().stream().map(each -> "job \"" + each.getKey().name() + "\": " + each.getValue())
                .collect(Collectors.toList());
    }

    private static void bisect(List<Job> jobs, Consumer<List<Job>> declare, Map<Job, String> refused) {
        List<Job> batch = new ArrayList<>(jobs);
        while (!batch.isEmpty()) {
            try {
                declare.accept(batch);
                return;
            } catch (QuorateException e) {
                if (e.isTransient() || e.status() == 401) {
                    throw e;
                }
                int culprit = batch.size() == 1 ? 0 : e.index();
                if (culprit < 0 || culprit >= batch.size()) {
                    bisect(batch.subList(0, batch.size() / 2), declare, refused);
                    bisect(batch.subList(batch.size() / 2, batch.size()), declare, refused);
                    return;
                }
                // The job's place in the batch means nothing to the reader.
                refused.put(batch.remove(culprit), e.getMessage().replaceFirst("^(jobs)?\\[\\d+][.:] ?", ""));
            }
        }
    }
}
