"""The names of the topics, methods and attributes that nevermute adds to a LiveKit room."""

MODEL = "nevermute.model"  # which model wrote the words that follow, or null in an outage
EVENT = "nevermute.event"  # for any visitor: an interruption, a running tool
INSPECTOR = "nevermute.inspector"  # for an operator only: timelines and health
PICTURE = "images"  # a byte stream from the visitor, named as in LiveKit's own examples
ORDER = "nevermute.order"  # signed packets from the web server or the worker

DRILL_METHOD = "nevermute.drill"
GREET_METHOD = "nevermute.greet"  # for a browser that had blocked the sound
TALK_METHOD = "nevermute.talk"  # the push-to-talk button: {"down": true}, then false
TYPING_METHOD = "nevermute.typing"  # the visitor is writing a message, and so is still there
TRANSFER_METHOD = "nevermute.transfer"  # on a telephone's bridge. The payload is the number

# LiveKit SIP sets these on a telephone's participant, and so does our bridge.
FAR_NUMBER_ATTRIBUTE = "sip.phoneNumber"
OWN_NUMBER_ATTRIBUTE = "sip.trunkPhoneNumber"
CALL_STATUS_ATTRIBUTE = "sip.callStatus"
RINGING = "ringing"  # a caller whom LiveKit SIP has not picked up yet
RECONNECTING = "reconnecting"  # the bridge's status when it leaves, but the caller has not hung up

ID_ATTRIBUTE = "nevermute.id"  # on a stream of text or a picture: the id that its receipt names
AGENT_ATTRIBUTE = "nevermute.agent"  # tells our agent from others in the same room
AVATAR_ATTRIBUTE = "lk.publish_on_behalf"  # LiveKit's own: the identity of an avatar's agent
FENCE_ATTRIBUTE = "nevermute.fence"  # the same on two agents that were sent for one ticket
SERVING_ATTRIBUTE = "nevermute.serving"  # set once the agent sees the visitor, and takes their text
READY_ATTRIBUTE = "nevermute.ready"  # set on the agent once its greeting is over
PUSH_TO_TALK_ATTRIBUTE = "nevermute.push_to_talk"  # set on an agent that needs TALK_METHOD
HANDOVER_ATTRIBUTE = "nevermute.handover"  # set on the agent: "waiting", "joined" or ""
OPERATOR_ATTRIBUTE = "nevermute.operator"  # the alias of a person who has joined from the console
ANNOUNCER_ATTRIBUTE = "nevermute.announcer"  # set on a web server that speaks to a telephone
LIVENESS_ATTRIBUTE = "nevermute.echo"  # the agent's reply to a liveness check
