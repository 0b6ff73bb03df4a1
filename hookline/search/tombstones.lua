#!lua flags=allow-oom
-- Raises tombstones, then returns those of the wanted ids as they were before.
-- ARGV[1]  tombstones: a hash from id to JSON {writer: counter}. Counters are padded to 19 digits
--          and compared as text, because a Lua number cannot hold 64 bits.
-- ARGV[2]  JSON [id, ...]: the ids to read
-- ARGV[3]  JSON {id: {writer: counter}}: the deletes
local found = {}
if redis.call('EXISTS', ARGV[1]) == 1 then
  for _, id in ipairs(cjson.decode(ARGV[2])) do
    found[id] = redis.call('HGET', ARGV[1], id) or nil
  end
end
for id, counters in pairs(cjson.decode(ARGV[3])) do
  local known = redis.call('HGET', ARGV[1], id)
  for writer, count in pairs(known and cjson.decode(known) or {}) do
    if not counters[writer] or counters[writer] < count then counters[writer] = count end
  end
  redis.call('HSET', ARGV[1], id, cjson.encode(counters))
end
return cjson.encode(found)
