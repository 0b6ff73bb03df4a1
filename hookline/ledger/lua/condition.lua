#!lua flags=allow-oom
-- Opens or resolves the incident of a condition of the whole deployment. Replies with an open one.
--include base lane record waiting incident

local incident = gathering('', args.cause)
if args.detail and not incident then
  incident = open_incident('', args.cause)
  incident.detail = args.detail
  grow(incident)
  notify('page', incident, 0)
elseif incident and not args.detail then
  shrink(incident.id)
  incident = nil
end
commit()
return incident and pack(incident) or false
