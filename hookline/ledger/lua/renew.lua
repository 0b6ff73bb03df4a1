#!lua flags=allow-oom
-- A worker's sign of life: extends the leases that it still holds.
-- Replies 0 if Redis has no limits, so that the worker publishes them again.
--include base outage

if is_outage_ending() then call('SET', key('grace'), 1, 'PX', grace) end
-- Pages need a worker too, so their queue's silence counts from the first worker of any kind.
call('HSETNX', key('seen'), 'dead_letter', now)
for _, lease in ipairs(args.leases) do
  call('ZADD', key('leases'), 'XX', now + args.lease_time, lease)
end
for _, queue in ipairs(args.queues) do call('HSET', key('seen'), queue, now) end
call('ZADD', key('workers'), now, args.worker)
call('HSET', key('editions'), args.worker, args.edition)
for _, gone in ipairs(call('ZRANGE', key('workers'), '-inf', now - args.lease_time, 'BYSCORE')) do
  call('ZREM', key('workers'), gone)
  call('HDEL', key('editions'), gone)
end
return call('HEXISTS', key('limits'), '*')
