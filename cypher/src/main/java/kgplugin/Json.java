package kgplugin;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/** A small codec, since a library's classes could shadow the server's own. */
final class Json {
    private static final int DEEPEST = 100;

    private final String text;
    private int at;

    private Json(String text) {
        this.text = text;
    }

    /** {@code other} gives a JSON value for anything that is none. */
    static String write(Object value, UnaryOperator<Object> other) {
        return write(value, other, new StringBuilder(), 0).toString();
    }

    private static StringBuilder write(
            Object value, UnaryOperator<Object> other, StringBuilder out, int depth) {
        if (depth > DEEPEST) {
            throw new Failure("A value is nested over " + DEEPEST + " deep. Flatten it.");
        }
        if (value == null || value instanceof Boolean || value instanceof Number) {
            return out.append(value);
        }
        if (value instanceof String string) {
            return quote(string, out);
        }
        String comma = "";
        if (value instanceof Map<?, ?> map) {
            out.append('{');
            for (var entry : map.entrySet()) {
                quote((String) entry.getKey(), out.append(comma)).append(':');
                write(entry.getValue(), other, out, depth + 1);
                comma = ",";
            }
            return out.append('}');
        }
        if (value instanceof List<?> list) {
            out.append('[');
            for (Object item : list) {
                write(item, other, out.append(comma), depth + 1);
                comma = ",";
            }
            return out.append(']');
        }
        return write(value.getClass().isArray() ? listed(value) : other.apply(value), other, out, depth);
    }

    private static List<Object> listed(Object array) {
        var items = new ArrayList<>();
        for (int place = 0; place < Array.getLength(array); place++) {
            items.add(Array.get(array, place));
        }
        return items;
    }

    private static StringBuilder quote(String string, StringBuilder out) {
        out.append('"');
        for (char each : string.toCharArray()) {
            if (each < ' ' || each == '"' || each == '\\') {
                out.append("\\u00").append(each < 16 ? "0" : "").append(Integer.toHexString(each));
            } else {
                out.append(each);
            }
        }
        return out.append('"');
    }

    /** Throws IllegalArgumentException or IndexOutOfBoundsException if it is no JSON. */
    static Object read(String text) {
        var reader = new Json(text.strip() + '\0');
        Object value = reader.value(0);
        reader.require(reader.at == reader.text.length() - 1);
        return value;
    }

    private Object value(int depth) {
        require(depth <= DEEPEST);
        if (takes('"')) {
            return string();
        }
        if (takes('[')) {
            var items = new ArrayList<>();
            while (!takes(']')) {
                require(items.isEmpty() || takes(','));
                items.add(value(depth + 1));
            }
            return items;
        }
        if (takes('{')) {
            var fields = new LinkedHashMap<String, Object>();
            while (!takes('}')) {
                require((fields.isEmpty() || takes(',')) && takes('"'));
                String name = string();
                require(takes(':'));
                fields.put(name, value(depth + 1));
            }
            return fields;
        }
        return scalar();
    }

    private Object scalar() {
        int start = at;
        while (text.charAt(at) > ' ' && ",]}".indexOf(text.charAt(at)) < 0) {
            at++;
        }
        String word = text.substring(start, at);
        return switch (word) {
            case "null" -> null;
            case "true" -> true;
            case "false" -> false;
            default -> number(word);
        };
    }

    private static Object number(String word) {
        if (word.indexOf('.') < 0) {
            try {
                return Long.valueOf(word);
            } catch (NumberFormatException notWhole) {
                // It has an exponent, or is too large.
            }
        }
        return Double.valueOf(word);
    }

    private String string() {
        var out = new StringBuilder();
        for (char each = text.charAt(at++); each != '"'; each = text.charAt(at++)) {
            if (each != '\\') {
                out.append(each);
            } else if ((each = text.charAt(at++)) == 'u') {
                out.append((char) Integer.parseInt(text, at, at += 4, 16));
            } else {
                out.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(each)));
            }
        }
        return out.toString();
    }

    private boolean takes(char sign) {
        while (Character.isWhitespace(text.charAt(at))) {
            at++;
        }
        boolean found = text.charAt(at) == sign;
        at += found ? 1 : 0;
        return found;
    }

    private void require(boolean holds) {
        if (!holds) {
            throw new IllegalArgumentException("no JSON at " + at);
        }
    }

    @SuppressWarnings("unchecked")
    static Map<String, Object> map(Object value) {
        return (Map<String, Object>) value;
    }

    @SuppressWarnings("unchecked")
    static <T> List<T> list(Object value) {
        return (List<T>) value;
    }
}
