#!lua flags=allow-oom
-- Lists pending and dead records as changed, so that a new archive copies them too.
--
--   args.event_ids  The events whose records to look at.
--   args.since      When the archive was bound, which is given as the time of their change.
--
-- Replies with how many of those events were handled. A slow batch stops early.
--include base lane record

for handled, event_id in ipairs(args.event_ids) do
  local row = redis.pcall('HGETALL', EVENT_KEY .. event_id)
  for i = 1, #row, 2 do
    local is_read, record = pcall(decode, row[i + 1])
    if is_read and type(record) == 'table' and not is_notice(record)
      and (record.state == 'pending' or record.state == 'dead') then
      call('ZADD', key('changed'), 'NX', args.since, row[i] .. '|' .. event_id)
    end
  end
  if is_over_decode_budget() then return handled end
end
return #args.event_ids
