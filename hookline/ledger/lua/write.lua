#!lua flags=allow-oom
-- Runs small bookkeeping commands together, even in a full Redis. Replies with their replies.
--include base

local reply = {}
for i, command in ipairs(args.commands) do reply[i] = call(unpack(command)) end
return reply
