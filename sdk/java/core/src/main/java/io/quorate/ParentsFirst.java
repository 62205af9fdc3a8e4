package io.quorate;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Orders jobs so that each part of a bulk call is valid once those before it are written. */
final class ParentsFirst {
    private ParentsFirst() {}

    /** Gives their indexes. {@code namespace} is that of the jobs which name none. */
    static List<Integer> order(List<Job> jobs, String namespace) {
        Map<List<String>, Integer> indexes = new HashMap<>();
        for (int index = 0; index < jobs.size(); index++) {
            Job job = jobs.get(index);
            if (indexes.put(key(job, job.name(), namespace), index) != null) {
                throw new IllegalArgumentException("job \"" + job.name() + "\" is given twice");
            }
        }
        List<Integer> order = new ArrayList<>();
        Map<Integer, List<Integer>> children = new HashMap<>();
        int[] parentsToCome = new int[jobs.size()];
        for (int index = 0; index < jobs.size(); index++) {
            Job job = jobs.get(index);
            JsonArray after = Json.optional(job.fields(), "after", JsonElement::getAsJsonArray, new JsonArray());
            for (JsonElement name : after) {
                Integer parent = indexes.get(key(job, name.getAsString(), namespace));
                if (parent != null) {
                    children.computeIfAbsent(parent, none -> new ArrayList<>()).add(index);
                    parentsToCome[index]++;
                }
            }
            if (parentsToCome[index] == 0) {
                order.add(index);
            }
        }
        for (int place = 0; place < order.size(); place++) {
            for (int child : children.getOrDefault(order.get(place), Collections.emptyList())) {
                if (--parentsToCome[child] == 0) {
                    order.add(child);
                }
            }
        }
        for (int index = 0; index < jobs.size(); index++) {
            if (parentsToCome[index] > 0) {
                throw new IllegalArgumentException(
                        "job \"" + jobs.get(index).name() + "\" is in a cycle of jobs, or comes after one");
            }
        }
        return order;
    }

    /** Of the job with this name that stands in the same namespace as {@code job}. */
    private static List<String> key(Job job, String name, String namespace) {
        return Arrays.asList(Json.optional(job.fields(), "namespace", JsonElement::getAsString, namespace), name);
    }
}
