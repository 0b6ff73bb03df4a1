#!lua flags=allow-oom
-- Adds erasures to a list that remembers them, so that a restore or an outbox can repeat them.
--
--   args.list         The name of the list's key.
--   args.members      What was erased.
--   args.at           When, if not now.
--   args.kept         The list's greatest length. Once it has dropped any erasure, its empty member
--                     has the time of the latest such.
--   args.for_archive  Whether to also leave requests for the archive, if there is one. The members
--                     are then refs, in which an empty destination stands for all.
--
-- Replies with nil.
--include base

local list = key(args.list)
for _, member in ipairs(args.members) do
  call('ZADD', list, args.at or now, member)
  if archive and args.for_archive then call('ZADD', key('erasures'), now, member) end
end
local excess = call('ZCARD', list) - args.kept
if excess > 0 then
  local dropped = call('ZPOPMIN', list, excess + 1)
  call('ZADD', list, dropped[#dropped], '')
end
