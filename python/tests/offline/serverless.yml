# The template's routes and authorizer, for serverless-offline.
# Serverless stays at version 3, since version 4 needs an account.
service: a1-cloud
provider:
  name: aws
  # The newest name that it knows. It runs the python3 on the PATH.
  runtime: python3.11
  environment:
    A1_TABLE: robots
    A1_CALLBACK_URL: ${env:A1_CALLBACK_URL}
    PYTHONPATH: ${env:PYTHONPATH}
    PYTHONDONTWRITEBYTECODE: "1"
plugins: [serverless-offline]
functions:
  authorizer:
    handler: app.authorizer
  handler:
    handler: app.handler
    events:
      - websocket: { route: $connect, authorizer: authorizer }
      - websocket: { route: $disconnect }
      - websocket: { route: $default }
