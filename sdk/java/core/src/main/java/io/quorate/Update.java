package io.quorate;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.util.ArrayList;
import java.util.List;

/** One sending of a batch of results and claims. */
final class Update {
    final Session session;
    final long sent;
    final long sequence;
    final List<Report> reports;
    final List<String> disowned;
    final List<String> claims;
    final boolean leaving;

    Update(Session session, long sent, long sequence, List<Report> reports, List<String> disowned,
            List<String> claims, boolean leaving) {
        this.session = session;
        this.sent = sent;
        this.sequence = sequence;
        this.reports = new ArrayList<>(reports);
        this.disowned = new ArrayList<>(disowned);
        this.claims = new ArrayList<>(claims);
        this.leaving = leaving;
    }

    JsonObject toJson(Profile profile) {
        JsonObject body = profile.caller(session);
        body.addProperty("sequence", sequence);
        body.add("reports", Json.array(reports, Report::toJson));
        body.add("disowned", Json.array(disowned, JsonPrimitive::new));
        body.add("claims", Json.array(claims, JsonPrimitive::new));
        body.addProperty("leaving", leaving);
        return body;
    }

    static List<Grant> grants(JsonObject answer) {
        return Json.list(answer, "grants", grant -> new Grant(grant.getAsJsonObject()));
    }
}
