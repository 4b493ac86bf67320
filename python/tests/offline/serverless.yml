# The template's routes and authorizer, for serverless-offline.
service: a1-cloud
provider:
  name: aws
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
