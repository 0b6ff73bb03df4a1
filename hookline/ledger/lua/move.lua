#!lua flags=allow-oom
-- Closes or opens one shard during a move to another Redis. ledger/moving.py describes the order.
--
--   ARGV[1]  The key prefix.
--   ARGV[2]  For the source: 'leave' closes it, 'stay' opens it again, 'commit' closes it for good.
--            For the target: 'arrive' closes it unless it is in use, and 'open' opens it.
--   ARGV[3]  The id of the move.
--   ARGV[4]  The id of this run of it.
--
-- Replies with 1 if the step was made, or else nil.
local call, prefix, step, id, run = redis.call, ARGV[1], ARGV[2], ARGV[3], ARGV[4]
-- `Closed` in ledger/database.py has these too.
local OPEN, LEAVING, MOVED, ARRIVING = '2', '1001', '1002', '1003'
local format_key, move_key = prefix .. 'format', prefix .. 'move'
local format, stored = call('GET', format_key), call('HMGET', move_key, 'arriving', 'run')
local new

if step == 'leave' then
  new = (not format or format == OPEN or format == LEAVING) and LEAVING
elseif step == 'stay' then
  new, run = format == LEAVING and OPEN, ''
elseif step == 'commit' then
  new = (format == LEAVING or format == MOVED) and stored[2] == run and MOVED
elseif step == 'arrive' then
  local is_unused = call('EXISTS', prefix .. 'lanes', prefix .. 'workers', prefix .. 'limits') == 0
  new = (is_unused or format == ARRIVING and stored[1] == id) and ARRIVING
else
  new = format == ARRIVING and stored[1] == id and stored[2] == run and OPEN
end
if not new then return false end
call('SET', format_key, new)
call('HSET', move_key, 'run', run)
if step == 'leave' then call('HSET', move_key, 'leaving', id) end
if step == 'arrive' then call('HSET', move_key, 'arriving', id) end
return 1
