#!lua
-- Appends to the trails of many entities. A full Redis refuses this: a trail is only a record.
-- ARGV[1]  the start of each trail's key; the id follows. A trail is a list of "seconds JSON".
-- ARGV[2]  entries to keep
-- ARGV[3]  seconds to keep them
-- ARGV[4]  JSON [id, entry, id, entry, ...]
local time = redis.call('TIME')
local now = string.format('%s.%03d ', time[1], time[2] / 1000)
local length, items = tonumber(ARGV[2]), cjson.decode(ARGV[4])
for i = 1, #items, 2 do
  local key = ARGV[1] .. items[i]
  if redis.call('RPUSH', key, now .. items[i + 1]) > length then
    redis.call('LTRIM', key, -length, -1)
  end
  redis.call('EXPIRE', key, ARGV[3])
end
return 0
