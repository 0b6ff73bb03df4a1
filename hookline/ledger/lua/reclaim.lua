#!lua flags=allow-oom
-- Takes back leases that ran out. Each counts as an attempt, and its record is due again at once.
-- Replies 1 if there may be more, then the records that were queued again.
--include base lane record waiting release outage

if is_outage_ending() or call('EXISTS', key('grace')) == 1 then return {0} end

local expired = call('ZRANGE', key('leases'), '-inf', now, 'BYSCORE', 'LIMIT', 0, args.count)
local reply = {0}
for _, lease in ipairs(expired) do
  local record, lane, holds = release(lease)
  if holds then
    spend_attempt(record, lane, {
      status_class = 'unknown', reason = 'worker lost', next_retry_at = now,
      error = 'the worker was lost during the attempt',
    })
    record.due_at = now
    put_back(record, lane)
    table.insert(reply, save(record))
  end
  if has_run_long() then break end
end
if #expired == args.count or has_run_long() then reply[1] = 1 end
commit()
return reply
