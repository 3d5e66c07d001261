# Create an app from this at api.slack.com/apps, install it, and invite it to each channel.
# For `app_token`, add an app-level token with the scope connections:write.
# To take clicks over HTTP instead, turn Socket Mode off and add under interactivity:
#   request_url: https://YOUR-HOST/slack/actions
display_information:
  name: Ebbline
  description: Tells you when your data is wrong.
features:
  bot_user:
    display_name: Ebbline
oauth_config:
  scopes:
    bot:
      - chat:write
      # Optional: to find a message whose answer was lost, and not post it twice.
      - channels:history
      - groups:history   # the same, in a private channel
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
