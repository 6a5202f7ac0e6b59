import { once } from "node:events";
import { createServer, request, type RequestListener, type Server } from "node:http";
import { connect, type AddressInfo, type Socket } from "node:net";
import { afterEveryFile } from "./cleanup.js";

const sockets = new Set<Socket>();
const servers: Server[] = [];
afterEveryFile.push(() => {
  for (const socket of sockets) socket.destroy();
  for (const server of servers.splice(0)) server.close();
});

/** Listens on a free loopback port until the tests end. */
export async function listen(server: Server) {
  servers.push(server.on("connection", (socket) => sockets.add(socket)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export async function serve(listener: RequestListener) {
  return `http://127.0.0.1:${await listen(createServer(listener))}`;
}

/** An HTTP proxy that leads only to one loopback server, whatever it is asked for. */
export async function proxyTo(target: string) {
  const port = Number(new URL(target).port);
  const seen: { line: string; authorization?: string }[] = [];
  const note = ({ method, url, headers }: Parameters<RequestListener>[0]) =>
    seen.push({ line: `${method} ${url}`, authorization: headers["proxy-authorization"] });
  const server = createServer((incoming, response) => {
    note(incoming);
    const { method, headers } = incoming;
    const onward = request({
      host: "127.0.0.1",
      port,
      path: incoming.url!.slice(new URL(incoming.url!).origin.length),
      method,
      headers,
    });
    onward.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)));
    incoming.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", (incoming, client) => {
    note(incoming);
    const onward = connect(port, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    sockets.add(onward);
    client
      .on("error", () => onward.destroy())
      .pipe(onward.on("error", () => client.destroy()))
      .pipe(client);
  });
  return { url: `http://127.0.0.1:${await listen(server)}`, seen };
}
