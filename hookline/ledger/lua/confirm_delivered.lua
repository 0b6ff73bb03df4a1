#!lua flags=allow-oom
-- Does what confirm.lua does, for delivered records that have no ordering key and were not erased.
-- It need not read them, since a record's score in `ended` shows that it is still as it was copied.
--
--   args.archive  The id of the archive that has committed the copies.
--   args.copies   For each record: {destination, event id, lane, revision, ended_at, digest,
--                 has_body, job}. That is all that shrink() uses of such a record.
--
-- Replies with the places in that list, from 0, of the records that it leaves to confirm.lua.
--include base lane record waiting marks shrink

if args.archive ~= archive then return redis.error_reply(OTHER_ARCHIVE) end

local copies, refs, left = args.copies, {}, {}
for i = 1, #copies do refs[i] = copies[i][1] .. '|' .. copies[i][2] end

local scores, record = call('ZMSCORE', key('ended'), unpack(refs)), {state = 'delivered'}
for i = 1, #copies do
  record.destination, record.event_id, record.lane, record.turn, record.ended_at, record.digest,
    record.has_body, record.job = unpack(copies[i], 1, 8)
  if tonumber(scores[i]) == revision_score(record) then
    shrink(record, refs[i])
  else
    left[#left + 1] = i - 1
  end
end
commit_shrinking()
return left
