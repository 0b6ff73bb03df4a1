#!lua flags=allow-oom
-- Replaces a run-time destination if it is still as the caller read it. '' stands for none.
local destinations, changes, name, old, new = unpack(ARGV)

local stored = redis.call('HGET', destinations, name) or ''
if stored == new then return 1 end -- this call, repeated
if stored ~= old then return 0 end
if new == '' then
  redis.call('HDEL', destinations, name)
else
  redis.call('HSET', destinations, name, new)
end
redis.call('XADD', changes, 'MAXLEN', '~', 10000, '*', 'name', name)
return 1
