import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/** Fits a model to one CSV file and scores another. Run: java examples/Predict.java [URL] */
public class Predict {
    static final HttpClient CLIENT = HttpClient.newHttpClient();

    public static void main(String[] arguments) throws Exception {
        URI service = URI.create(arguments.length > 0 ? arguments[0] : "http://localhost:8000");
        URI fit = service.resolve("/v1/models?target=price&method=ridge");
        String model = post(fit, "examples/houses.csv", "application/json")
            .headers().firstValue("Location").orElseThrow();
        URI predict = service.resolve(model + "/predict?interval=0.8");
        System.out.print(post(predict, "examples/new-houses.csv", "text/csv").body());
    }

    static HttpResponse<String> post(URI uri, String file, String accept) throws Exception {
        HttpRequest request = HttpRequest.newBuilder(uri)
            .headers("Content-Type", "text/csv", "Accept", accept)
            .POST(HttpRequest.BodyPublishers.ofFile(Path.of(file)))
            .build();
        HttpResponse<String> answer = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
        if (answer.statusCode() >= 400) {
            throw new IllegalStateException(answer.body());
        }
        return answer;
    }
}
