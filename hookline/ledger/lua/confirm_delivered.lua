#!lua flags=allow-oom
-- Does what confirm.lua does, for delivered records that have no ordering key and were not erased.
-- It need not read them, since a record's score in `ended` shows that it is still as it was copied.
--
--   args.archive  The id of the archive that has committed the copies.
--   args.copies   A flat list, which is quicker to decode, with ten items for each record: its
--                 destination, event id, lane, revision, ended_at, digest, has_body, its job or
--                 false, and its mark's field and first 14 bytes. That is all that shrink() uses.
--
-- Replies with the places, from 0, of the records that it leaves to confirm.lua.
--include base lane record waiting marks shrink

if args.archive ~= archive then return redis.error_reply(${OTHER_ARCHIVE}) end

local copies, refs, left = args.copies, {}, {}
for i = 1, #copies / 10 do refs[i] = copies[10 * i - 9] .. '|' .. copies[10 * i - 8] end

local scores, record = call('ZMSCORE', key('ended'), unpack(refs)), {state = 'delivered'}
for i = 1, #refs do
  record.destination, record.event_id, record.lane, record.turn, record.ended_at, record.digest,
    record.has_body, record.job, record.mark_field, record.mark_start =
    unpack(copies, 10 * i - 9, 10 * i)
  if tonumber(scores[i]) == revision_score(record) then
    shrink(record, refs[i])
  else
    left[#left + 1] = i - 1
  end
end
commit_shrinking()
return left
