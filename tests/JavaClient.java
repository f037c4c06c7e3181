import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublisher;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Posts a CSV file whole, in chunks, and after a 100 Continue. Prints one answer a line. */
public class JavaClient {
    public static void main(String[] arguments) throws Exception {
        byte[] file = Files.readAllBytes(Path.of(arguments[1]));
        BodyPublisher whole = BodyPublishers.ofByteArray(file);
        BodyPublisher chunked = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(file));
        HttpRequest.Builder request =
            HttpRequest.newBuilder(URI.create(arguments[0])).header("Content-Type", "text/csv");
        HttpClient client = HttpClient.newHttpClient();
        for (HttpRequest post : List.of(
                request.POST(whole).build(),
                request.POST(chunked).build(),
                request.POST(whole).expectContinue(true).build())) {
            System.out.println(client.send(post, BodyHandlers.ofString()).body());
        }
    }
}
