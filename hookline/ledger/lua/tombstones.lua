#!lua flags=allow-oom
-- Reads the tombstones of some documents, and records the deletion of others. A tombstone is the
-- version at which a document was deleted. Each of its counters only ever increases.
--
--   ARGV[1]  The `tombstones` key: a hash from id to JSON {writer: counter}. Counters are padded
--            to 19 digits and compared as text, because a Lua number cannot hold 64 bits.
--   ARGV[2]  JSON [id, ...]: the ids to read.
--   ARGV[3]  JSON {id: {writer: counter}}: the deletions to record.
--   ARGV[4]  With deletions, the index's `drift` key. Its `revision` rises if a tombstone does.
--
-- Replies with JSON {id: tombstone as JSON text}, as they were before this call's deletions.
local found = {}
if redis.call('EXISTS', ARGV[1]) == 1 then
  for _, id in ipairs(cjson.decode(ARGV[2])) do
    found[id] = redis.call('HGET', ARGV[1], id) or nil
  end
end
local has_risen = false
for id, counters in pairs(cjson.decode(ARGV[3])) do
  local known = cjson.decode(redis.call('HGET', ARGV[1], id) or '{}')
  for writer, count in pairs(counters) do
    if not known[writer] or known[writer] < count then known[writer], has_risen = count, true end
  end
  redis.call('HSET', ARGV[1], id, cjson.encode(known))
end
if has_risen then redis.call('HINCRBY', ARGV[4], 'revision', 1) end
return cjson.encode(found)
