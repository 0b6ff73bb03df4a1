#!lua flags=allow-oom
-- Adds to the stream `trail`, or takes from it what the archive has copied. The stream is
-- bounded, so even a full Redis takes a batch: refusing one would leave a gap that no one knows of.
--
--   args.action   'add', 'confirm', or 'pass' for batches that the first shard now has.
--   ARGV[3]       For add: the batch.
--   args.limit    For add: the bytes that the batches may take. The oldest are dropped.
--   args.replaces For add, by the migration: the expiring keys that the batch takes the place of.
--   args.origin   For add, of another shard's batch: that shard's number, and the batch's id there.
--   args.archive  For confirm: the id of the archive.
--   args.through  For confirm and pass: the id of the latest batch that it has.
--
-- Replies with 1 if there is more to confirm.
--
-- The hash `trail:state` holds `bytes`, and the ids of the latest batches that were `dropped` and
-- `copied`. The migration adds an `allowance` of bytes, which lasts until `allowance_until`.
-- `from:SHARD` is the id of the latest batch that came from that shard.
--include base

local stream, state = key('trail'), key('trail', 'state')
-- What Redis takes for an entry besides its batch, roughly.
local OVERHEAD = 30

-- Removes the entries, which are the stream's oldest, and notes why. Returns the bytes left.
local function remove(entries, why)
  local bytes = 0
  for _, entry in ipairs(entries) do bytes = bytes + #entry[2][2] + OVERHEAD end
  call('XTRIM', stream, 'MAXLEN', call('XLEN', stream) - #entries)
  call('HSET', state, why, entries[#entries][1])
  return call('HINCRBY', state, 'bytes', -bytes)
end

if args.action ~= 'add' then
  if args.action == 'confirm' and args.archive ~= archive then
    return redis.error_reply(${OTHER_ARCHIVE})
  end
  local entries = call('XRANGE', stream, '-', args.through, 'COUNT', 100)
  if #entries > 0 then remove(entries, 'copied') end
  return #entries == 100 and 1 or 0
end

if args.origin then
  local field, id = 'from:' .. args.origin[1], args.origin[2]
  local time, serial = id:match('(%d+)-(%d+)')
  local last_time, last_serial = (call('HGET', state, field) or '0-0'):match('(%d+)-(%d+)')
  if (time == last_time and serial - last_serial or time - last_time) <= 0 then return 0 end
  call('HSET', state, field, id)
end

if args.replaces then
  local last = tonumber(call('HGET', state, 'allowance_until')) or 0
  for _, name in ipairs(args.replaces) do last = max(last, now + call('PTTL', name)) end
  if call('DEL', unpack(args.replaces)) == 0 then return 0 end
  call('HSET', state, 'allowance_until', string.format('%d', last))
  call('HINCRBY', state, 'allowance', #ARGV[3] + OVERHEAD)
end

call('XADD', stream, '*', 'batch', ARGV[3])
local bytes, limit = call('HINCRBY', state, 'bytes', #ARGV[3] + OVERHEAD), args.limit
if bytes > limit then
  local allowance = call('HMGET', state, 'allowance', 'allowance_until')
  if now < (tonumber(allowance[2]) or 0) then limit = limit + allowance[1] end
end
-- A limit that has fallen far is reached over many calls, so that each is quick.
for _ = 1, 1000 do
  local oldest = bytes > limit and call('XRANGE', stream, '-', '+', 'COUNT', 1) or {}
  if #oldest == 0 then break end
  bytes = remove(oldest, 'dropped')
end
return 0
