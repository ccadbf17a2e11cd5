package kgplugin;

import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ProtocolException;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;

/**
 * HTTP/1.1 on the caller's own thread. The JDK's client hands each request between threads, which
 * takes as long as a prediction, and HttpURLConnection cannot be closed while it reads.
 */
final class Connection {
    private static final int MOST_BYTES = 64 << 20;
    private static final int LONGEST_LINE = 8192;
    private static final int MOST_HEADERS = 100;

    record Reply(int status, String body) {}

    final URI url;
    private final Socket socket = new Socket(Proxy.NO_PROXY);
    private InputStream in;
    private OutputStream out;
    private boolean isAnswering;

    Connection(URI url) {
        this.url = url;
    }

    Reply exchange(String method, String path, String token, String body) throws IOException {
        if (in == null) {
            open();
        }
        byte[] content = body.getBytes(StandardCharsets.UTF_8);
        var request = new ByteArrayOutputStream(content.length + 256);
        request.writeBytes((method + " " + url.getRawPath() + path + " HTTP/1.1\r\nHost: " + url.getRawAuthority()
                + (token.isEmpty() ? "" : "\r\nAuthorization: Bearer " + token)
                + "\r\nContent-Type: application/json\r\nContent-Length: " + content.length + "\r\n\r\n")
                .getBytes(StandardCharsets.US_ASCII));
        request.writeBytes(content);
        isAnswering = false;
        request.writeTo(out);
        try {
            return reply();
        } catch (IllegalArgumentException | IndexOutOfBoundsException malformed) {
            throw new ProtocolException();
        }
    }

    /** Whether any of the last reply has come. If none has, an idle connection had been dropped. */
    boolean isAnswering() {
        return isAnswering;
    }

    boolean isClosed() {
        return socket.isClosed();
    }

    /** From any thread; it ends whatever the connection is waiting for. */
    void close() {
        try {
            socket.close();
        } catch (IOException alreadyBroken) {
            // It is of no more use either way.
        }
    }

    private void open() throws IOException {
        boolean isSecure = url.getScheme().equals("https");
        int port = url.getPort() >= 0 ? url.getPort() : isSecure ? 443 : 80;
        socket.setTcpNoDelay(true);
        socket.connect(new InetSocketAddress(url.getHost(), port));
        Socket channel = socket;
        if (isSecure) {
            var factory = (SSLSocketFactory) SSLSocketFactory.getDefault();
            var secure = (SSLSocket) factory.createSocket(socket, url.getHost(), port, true);
            var parameters = secure.getSSLParameters();
            parameters.setEndpointIdentificationAlgorithm("HTTPS");
            secure.setSSLParameters(parameters);
            channel = secure;
        }
        in = new BufferedInputStream(channel.getInputStream());
        out = channel.getOutputStream();
    }

    private Reply reply() throws IOException {
        int status = Integer.parseInt(line().split(" ")[1]);
        Map<String, String> headers = headers();
        var body = new ByteArrayOutputStream();
        boolean lasts = !headers.getOrDefault("connection", "").contains("close");
        if (headers.containsKey("transfer-encoding")) {
            for (long size; (size = Long.parseLong(line().split(";")[0], 16)) > 0; line()) {
                copy(size, body);
            }
            headers();
        } else if (headers.containsKey("content-length")) {
            copy(Long.parseLong(headers.get("content-length")), body);
        } else {
            body.writeBytes(in.readNBytes(MOST_BYTES + 1));
            copy(0, body);
            lasts = false;
        }
        if (!lasts) {
            close();
        }
        return new Reply(status, body.toString(StandardCharsets.UTF_8));
    }

    private void copy(long size, ByteArrayOutputStream body) throws IOException {
        if (size > MOST_BYTES - body.size()) {
            throw new Failure("The service's reply is over " + (MOST_BYTES >> 20) + " MiB. Ask for less.");
        }
        byte[] part = in.readNBytes((int) size);
        if (part.length < size) {
            throw new EOFException();
        }
        body.writeBytes(part);
    }

    private Map<String, String> headers() throws IOException {
        var headers = new HashMap<String, String>();
        for (String line; !(line = line().toLowerCase(Locale.ROOT)).isEmpty(); ) {
            int colon = line.indexOf(':');
            headers.put(line.substring(0, colon), line.substring(colon + 1).strip());
            if (headers.size() > MOST_HEADERS) {
                throw new ProtocolException();
            }
        }
        return headers;
    }

    private String line() throws IOException {
        var line = new StringBuilder();
        for (int each = in.read(); each != '\n'; each = in.read()) {
            if (each < 0 || line.length() > LONGEST_LINE) {
                throw each < 0 ? new EOFException() : new ProtocolException();
            }
            isAnswering = true;
            line.append((char) each);
        }
        return line.toString().strip();
    }
}
