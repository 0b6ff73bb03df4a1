#!lua flags=allow-oom
-- Adds a stamp for each document, and removes the stamps that it makes obsolete.
--
--   ARGV[1]  The `stamps` key: a hash from document id to its stamps, one on each line.
--   ARGV[2]  JSON [[id, new stamp, [obsolete stamp, ...]], ...].
--   ARGV[3]  The index's `drift` key. Its `revision` rises if a stamp is new.
--
-- Replies with 0.
local new = 0
for _, item in ipairs(cjson.decode(ARGV[2])) do
  local id, stamp = item[1], item[2]
  -- Drop any existing copy of the new stamp too, so that a repeated call does not add it twice.
  local drop, lines = {[stamp] = true}, {}
  for _, obsolete in ipairs(item[3]) do drop[obsolete] = true end
  new = new + 1
  for line in string.gmatch(redis.call('HGET', ARGV[1], id) or '', '[^\n]+') do
    if line == stamp then new = new - 1 end
    if not drop[line] then lines[#lines + 1] = line end
  end
  lines[#lines + 1] = stamp
  redis.call('HSET', ARGV[1], id, table.concat(lines, '\n'))
end
if new > 0 then redis.call('HINCRBY', ARGV[3], 'revision', 1) end
return 0
