// The least that a Node client does with pushed events: it splits lines and parses them.
const [path, batch] = [process.argv[2], Number(process.argv[3])];
let rest = "";
let read = 0;

const socket = require("node:net").connect(path, () => console.log(crypto.randomUUID()));
socket.setEncoding("utf8").on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = rest + lines[0];
  rest = lines.pop();
  for (const line of lines) {
    if (JSON.parse(line) && ++read % batch === 0) console.log(read);
  }
});
