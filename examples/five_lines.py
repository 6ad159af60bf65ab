import evpose
from evpose import demo

tracker = evpose.Tracker(rig=demo.RIG)
for pose in evpose.track(tracker, *demo.RECORDINGS):
    print(pose.t_us, pose.state, "right hand:", None if pose.xyz is None else pose.xyz[7].round(2))
