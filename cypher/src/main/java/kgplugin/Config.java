package kgplugin;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** A procedure's config map. The service checks it, so a new option needs no new jar. */
final class Config {
    private static final Pattern HUMP = Pattern.compile("(?<=[a-z])(?=[A-Z])");

    private Config() {}

    /** With minScore as min_score, and without nulls. */
    static Map<String, Object> options(Map<String, Object> config) {
        var options = new HashMap<String, Object>();
        if (config != null) {
            config.forEach((name, value) -> {
                if (value != null) {
                    options.put(HUMP.matcher(name).replaceAll("_").toLowerCase(Locale.ROOT), value);
                }
            });
        }
        return options;
    }

    static <T> T required(T value, String name) {
        if (value == null) {
            throw new Failure("The argument `" + name + "` is null. Give it a value.");
        }
        return value;
    }

    static Object refused(Object value) {
        throw new Failure("A " + value.getClass().getSimpleName() + " cannot be passed here. Pass"
                + " its properties; or pass a date as text, and read it with date($name).");
    }
}
