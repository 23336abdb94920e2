// Rewrites databases so that deleted rows leave no bytes behind. The runtime is a Node program, and
// loads this before any code of its own.
const fs = require("node:fs");
const { DatabaseSync } = require("node:sqlite");

const { own, sessions, others } = JSON.parse(fs.readFileSync("job", "utf8"));
let failed = false;
for (const file of [own, ...others]) {
  try {
    const database = new DatabaseSync(file);
    database.exec("PRAGMA busy_timeout = 2000");
    if (file === own) forgetClaudeSessions(database);
    database.exec("VACUUM");
    failed ||= database.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get().busy !== 0;
    database.close();
  } catch {
    failed = true;
  }
}
fs.rmSync("job");
process.exit(failed ? 1 : 0);

// These rows have a thread's title, and outlive its session.
function forgetClaudeSessions(database) {
  if (!database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'claude_sessions'").get()) return;
  const forget = database.prepare("DELETE FROM claude_sessions WHERE session_id = ?");
  for (const session of sessions) forget.run(session);
}
