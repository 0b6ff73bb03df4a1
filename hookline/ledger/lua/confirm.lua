#!lua flags=allow-oom
-- Notes that the archive has committed copies of records, and shrinks the ended ones to marks. A
-- record that has changed since it was read stays listed, and so is copied again.
--
--   args.archive  The id of that archive.
--   args.copies   For each record: {ref, created_at, revision, whether its payload is archived}.
--
-- Replies with how many were handled. A slow batch stops early.
--include base lane record waiting marks shrink

if args.archive ~= archive then return redis.error_reply(${OTHER_ARCHIVE}) end

-- How long a record that ended during an attempt stays whole, so that a late success still counts
-- and the next record with its ordering key still waits.
local LATE_RESULT_TIME = 15 * 60000

local function confirm(ref, created_at, revision, has_payload)
  local record = load_ref(ref)
  if not record then return end
  if record.created_at ~= created_at or record.turn ~= revision then
    -- It goes to the back, so that records that keep changing do not hold up the others.
    return call('ZADD', key('changed'), 'XX', now, ref)
  end
  if record.ended_in_flight then
    call('ZREM', key('ended'), ref)
    call('ZADD', key('expiring'), record.ended_at + LATE_RESULT_TIME, ref)
    release_body(record)
  elseif record.state == 'delivered' or record.state == 'discarded' then
    return shrink(record, ref)
  elseif record.state == 'dead' and tenant_in(record.lane)
    and (has_payload or not record.has_body) then
    -- A tenant's dead letter is sent again from the archive, so it need not fill Redis.
    return shrink(record, ref)
  end
  call('ZREM', key('changed'), ref)
  -- This is not a new revision, because that would invalidate a lease on the record.
  record.copied_to = has_payload and archive or nil
  call('HSET', EVENT_KEY .. record.event_id, record.destination, pack(record))
end

local handled = 0
for _, copy in ipairs(args.copies) do
  confirm(unpack(copy))
  handled = handled + 1
  if is_over_decode_budget() then break end
end
commit_shrinking()
return handled
