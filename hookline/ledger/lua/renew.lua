#!lua flags=allow-oom
-- A worker's heartbeat: extends its leases, notes that it is alive, and forgets silent workers.
--
--   args.worker           The worker's name.
--   args.queues           The queues that it serves.
--   args.leases           The leases to extend. One that has already ended is not brought back.
--   args.lease_time       How long from now they last.
--   args.settings_digest  A digest of its settings, which shows whether the workers agree.
--
-- Replies with 0 if Redis has no limits, so that the worker publishes them again, or else 1.
--include base outage

local SETTINGS_DIGESTS = 'settings_digests'

save_clock()
if is_outage_ending() then call('SET', key('grace'), 1, 'PX', grace) end
-- Redis expires keys by its own clock, so a step back would lengthen the grace.
call('PEXPIRE', key('grace'), grace, 'LT')
-- Pages need a worker too. Start their queue's clock at the first heartbeat of any worker, so that
-- it counts as stalled if no worker ever serves it.
call('HSETNX', key('seen'), 'dead_letter', now)
-- Lua can pass a command only a few thousand arguments.
local expiry = string.format('%d', now + args.lease_time)
for first = 1, #args.leases, 1000 do
  local scored = {}
  for i = 0, min(#args.leases - first, 999) do
    scored[2 * i + 1], scored[2 * i + 2] = expiry, args.leases[first + i]
  end
  call('ZADD', key('leases'), 'XX', unpack(scored))
end
for _, queue in ipairs(args.queues) do call('HSET', key('seen'), queue, now) end
call('ZADD', key('workers'), now, args.worker)
call('HSET', key(SETTINGS_DIGESTS), args.worker, args.settings_digest)
for _, gone in ipairs(call('ZRANGE', key('workers'), '-inf', now - args.lease_time, 'BYSCORE')) do
  call('ZREM', key('workers'), gone)
  call('HDEL', key(SETTINGS_DIGESTS), gone)
end
return call('HEXISTS', key('limits'), '*')
