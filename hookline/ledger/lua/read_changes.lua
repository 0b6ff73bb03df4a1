#!lua flags=no-writes
-- Reads records for the archive.
--
--   args.refs  The records.
--
-- Replies with each packed record, or nil where there is none.
--include base lane record

local refs, reply = args.refs, {}
for i = 1, #refs do
  local destination, event_id = refs[i]:match(REF_PARTS)
  reply[i] = call('HGET', EVENT_KEY .. event_id, destination)
end
return reply
