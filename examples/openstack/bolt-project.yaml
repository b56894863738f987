name: cloud
