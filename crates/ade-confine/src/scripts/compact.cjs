// Rewrites databases so that deleted rows leave no bytes behind. The runtime is a Node program, and
// loads this before any code of its own.
const fs = require("node:fs");
const { DatabaseSync } = require("node:sqlite");

const { own, sessions, orphans, others } = JSON.parse(fs.readFileSync("job", "utf8"));
let failed = false;
for (const file of [own, ...others]) {
  try {
    const database = new DatabaseSync(file);
    database.exec("PRAGMA busy_timeout = 2000");
    if (file === own) {
      // These rows have a thread's title, and outlive its session.
      forget(database, "claude_sessions", "session_id", sessions);
      forget(database, "claude_sessions", "chat_session_id", orphans);
      forget(database, "session_deltas", "session_id", orphans);
      forget(database, "terminal_sessions", "id", orphans);
    }
    database.exec("VACUUM");
    failed ||= database.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get().busy !== 0;
    database.close();
  } catch {
    failed = true;
  }
}
fs.rmSync("job");
process.exit(failed ? 1 : 0);

function forget(database, table, column, ids) {
  if (ids.length === 0 || !database.prepare("SELECT 1 FROM sqlite_master WHERE name = ?").get(table)) return;
  const remove = database.prepare(`DELETE FROM ${table} WHERE ${column} = ?`);
  for (const id of ids) remove.run(id);
}
