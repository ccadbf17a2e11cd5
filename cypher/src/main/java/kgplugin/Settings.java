package kgplugin;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;

/**
 * From the server's environment, its system properties, or kgplugin.conf beside neo4j.conf, and
 * never from a query: any user could otherwise make the database call any address.
 */
record Settings(URI url, String token, Duration timeout) {
    private static final String URL = "KGPLUGIN_URL";
    private static final String TIMEOUT = "KGPLUGIN_TIMEOUT";
    private static final Pattern CONFIG_DIR = Pattern.compile("--config-dir[= ](.+?)(?= --|$)");

    private record Loaded(long modified, Settings settings) {}

    private static final class Place {
        static final Path FILE = folder().resolve("kgplugin.conf");
    }

    private static volatile Loaded loaded;

    /** Follows the file, so that a token can be changed without a restart. */
    static Settings current() {
        long modified = Place.FILE.toFile().lastModified();
        Loaded last = loaded;
        if (last == null || last.modified != modified) {
            loaded = last = new Loaded(modified, read(modified == 0 ? Map.of() : lines()));
        }
        return last.settings;
    }

    private static Path folder() {
        var argument = CONFIG_DIR.matcher(System.getProperty("sun.java.command", ""));
        String otherwise = Objects.requireNonNullElse(System.getenv("NEO4J_CONF"), "conf");
        return Path.of(argument.find() ? argument.group(1) : otherwise);
    }

    private static Map<String, String> lines() {
        var values = new HashMap<String, String>();
        try {
            for (String line : Files.readString(Place.FILE).replace("\uFEFF", "").split("\\R")) {
                String[] parts = line.split("=", 2);
                if (parts.length == 2) {
                    values.put(parts[0].strip(), parts[1].strip().replaceAll("^([\"'])(.*)\\1$", "$2"));
                }
            }
        } catch (IOException error) {
            throw new Failure("kgplugin.conf cannot be read. Save it as UTF-8, readable by Neo4j.");
        }
        return values;
    }

    private static String value(String name, Map<String, String> file) {
        for (String each : new String[] {System.getenv(name), System.getProperty(name)}) {
            if (each != null && !each.isBlank()) {
                return each.strip();
            }
        }
        return file.getOrDefault(name, "");
    }

    private static Settings read(Map<String, String> file) {
        String url = value(URL, file).replaceAll("/+$", "");
        String token = value("KGPLUGIN_WRITE_TOKEN", file);
        token = token.isEmpty() ? value("KGPLUGIN_READ_TOKEN", file) : token;
        String seconds = value(TIMEOUT, file);
        if (!url.matches("https?://([\\w.-]+|\\[[\\p{XDigit}:]+])(:\\d{1,5})?(/[\\w.~-]+)*")) {
            throw new Failure(
                    (url.isEmpty() ? URL + " is not set" : URL + " is not a plain http(s) address")
                            + ". Start `kgplugin serve`, and put " + URL + "=http://127.0.0.1:7433"
                            + " in Neo4j's environment, or in kgplugin.conf beside neo4j.conf.");
        }
        if (!token.matches("[!-~]*")) {
            throw new Failure("The kgplugin token has spaces or other odd characters. Correct it.");
        }
        if (!seconds.matches("([1-9]\\d{0,5})?")) {
            throw new Failure(TIMEOUT + " is not a whole number of seconds. Correct it.");
        }
        long timeout = seconds.isEmpty() ? 90 : Long.parseLong(seconds);
        return new Settings(URI.create(url), token, Duration.ofSeconds(timeout));
    }

    @Override
    public String toString() {
        return url.toString();
    }
}
