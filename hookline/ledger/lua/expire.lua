#!lua flags=allow-oom
-- Forgets delivered and discarded records whose time is up. Replies with how many.
--include base lane record waiting

local refs = call('ZRANGE', key('expiring'), '-inf', now, 'BYSCORE', 'LIMIT', 0, args.count)
for _, ref in ipairs(refs) do
  local record = load_ref(ref)
  local lane = lane_of(record.lane)
  pass_turn(record, lane)
  set_job(record, nil)
  lane.kept = lane.kept - 1
  call('HDEL', key('event', record.event_id), record.destination)
  call('ZREM', key('expiring'), ref)
end
commit()
return #refs
