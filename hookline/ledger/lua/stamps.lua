#!lua flags=allow-oom
-- Adds a stamp for each document, and removes the stamps that it makes obsolete.
--
--   ARGV[1]  The `stamps` key: a hash from document id to its stamps, one on each line.
--   ARGV[2]  JSON [[id, new stamp, [obsolete stamp, ...]], ...].
--
-- Replies with 0.
for _, item in ipairs(cjson.decode(ARGV[2])) do
  local id, stamp = item[1], item[2]
  -- Drop any existing copy of the new stamp too, so that a repeated call does not add it twice.
  local drop, lines = {[stamp] = true}, {}
  for _, obsolete in ipairs(item[3]) do drop[obsolete] = true end
  for line in string.gmatch(redis.call('HGET', ARGV[1], id) or '', '[^\n]+') do
    if not drop[line] then lines[#lines + 1] = line end
  end
  lines[#lines + 1] = stamp
  redis.call('HSET', ARGV[1], id, table.concat(lines, '\n'))
end
return 0
