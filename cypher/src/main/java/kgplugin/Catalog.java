package kgplugin;

import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.neo4j.procedure.Admin;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;

/** The procedures that list what the service has. */
public class Catalog {
    @Context public TerminationGuard guard;

    public record Status(
            Long entities,
            Long relations,
            Long triples,
            String synced,
            String model,
            String fault,
            List<Map<String, Object>> jobs) {}

    public record Model(
            String model, boolean isDefault, String kind, Double validationMrr, boolean calibrated, String trained) {}

    public record Run(String run, String model, long links, boolean undone) {}

    @Procedure("kg.status")
    @Description("The service's snapshot, its default model, and its jobs with their progress.")
    public Stream<Status> status() {
        return Stream.of(new Service(guard).<Status>call("GET", "/v1/status", "", status -> new Status(
                (Long) status.get("entities"), (Long) status.get("relations"), (Long) status.get("triples"),
                (String) status.get("synced"), (String) status.get("model"), (String) status.get("fault"),
                List.copyOf(Json.list(status.get("jobs"))))));
    }

    @Procedure("kg.models")
    @Description("The trained models.")
    public Stream<Model> models() {
        return rows("GET", "/v1/models", "", Catalog::model);
    }

    @Admin
    @Procedure(name = "kg.models.use", mode = Mode.WRITE)
    @Description("Makes a model the default.")
    public Stream<Model> use(@Name("model") String model) {
        String body = Json.write(Map.of("use", Config.required(model, "model")), null);
        return rows("POST", "/v1/models", body, Catalog::model);
    }

    @Procedure("kg.runs")
    @Description("The writes, the latest first.")
    public Stream<Run> runs() {
        return rows("GET", "/v1/runs", "", row -> new Run(
                (String) row.get("run"), (String) row.get("model"), (Long) row.get("links"), (Boolean) row.get("undone")));
    }

    private static Model model(Map<String, Object> row) {
        return new Model((String) row.get("model"), (Boolean) row.get("default"), (String) row.get("kind"),
                (Double) row.get("validation_mrr"), (Boolean) row.get("calibrated"), (String) row.get("trained"));
    }

    private <T> Stream<T> rows(String method, String path, String body, Function<Map<String, Object>, T> row) {
        return new Service(guard)
                .call(method, path, body, reply -> Json.<Map<String, Object>>list(reply.get("rows")).stream().map(row).toList())
                .stream();
    }
}
