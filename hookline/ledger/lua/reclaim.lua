#!lua flags=allow-oom
-- Takes back leases that ran out. Each counts as an attempt, and its record is due again at once.
-- Replies with how many leases ended, then the records that were queued again.
--include base lane record waiting release

local expired = call('ZRANGE', key('leases'), '-inf', now, 'BYSCORE', 'LIMIT', 0, args.count)
local reply = {#expired}
for _, lease in ipairs(expired) do
  local record, lane, holds = release(lease)
  if holds then
    spend_attempt(record, lane, {
      status_class = 'unknown', reason = 'worker lost', next_retry_at = now,
      error = 'the worker was lost during the attempt',
    })
    record.due_at = now
    put(record, lane)
    table.insert(reply, save(record))
  end
end
commit()
return reply
