AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The cloud's side of the A1 bridge

Globals:
  Function:
    Runtime: python3.15
    CodeUri: build
    MemorySize: 512
    Timeout: 29
    Environment:
      Variables:
        A1_TABLE: !Ref Table
        A1_CALLBACK_URL: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: device_id, AttributeType: S }
        - { AttributeName: record, AttributeType: S }
        - { AttributeName: open_record, AttributeType: S }
        - { AttributeName: fleet_shard, AttributeType: "N" }
        - { AttributeName: due_shard, AttributeType: "N" }
        - { AttributeName: due_at_ms, AttributeType: "N" }
      KeySchema:
        - { AttributeName: device_id, KeyType: HASH }
        - { AttributeName: record, KeyType: RANGE }
      # Local, since a new connection must see a command that was stored a moment ago.
      LocalSecondaryIndexes:
        - IndexName: open
          KeySchema:
            - { AttributeName: device_id, KeyType: HASH }
            - { AttributeName: open_record, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - { AttributeName: due_shard, KeyType: HASH }
            - { AttributeName: due_at_ms, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
        - IndexName: fleet
          KeySchema:
            - { AttributeName: fleet_shard, KeyType: HASH }
            - { AttributeName: device_id, KeyType: RANGE }
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [body] }
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }

  # Give this to any function of yours that sends commands.
  CloudPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub ${Table.Arn}/index/*
          - Effect: Allow
            Action: execute-api:ManageConnections
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/v1/POST/@connections/*

  HandlerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: app.handler
      Policies: [!Ref CloudPolicy]

  TimerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: app.timer
      MemorySize: 256
      Timeout: 85
      Policies: [!Ref CloudPolicy]
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EachMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  AuthorizerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: app.authorizer
      Policies:
        - Statement:
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: !GetAtt Table.Arn

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: WEBSOCKET
      RouteSelectionExpression: $request.body.type

  # No IdentitySource: the gateway would match its header's name in one letter case only.
  Authorizer:
    Type: AWS::ApiGatewayV2::Authorizer
    Properties:
      ApiId: !Ref Api
      Name: robot-token
      AuthorizerType: REQUEST
      AuthorizerUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${AuthorizerFunction.Arn}/invocations

  Integration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${HandlerFunction.Arn}/invocations

  ConnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: $connect
      Target: !Sub integrations/${Integration}
      AuthorizationType: CUSTOM
      AuthorizerId: !Ref Authorizer

  DisconnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: $disconnect
      Target: !Sub integrations/${Integration}

  DefaultRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: $default
      Target: !Sub integrations/${Integration}

  Stage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: [ConnectRoute, DisconnectRoute, DefaultRoute]
    Properties:
      ApiId: !Ref Api
      StageName: v1
      AutoDeploy: true

  HandlerPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref HandlerFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/v1/*

  AuthorizerPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref AuthorizerFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/authorizers/${Authorizer}

Outputs:
  BridgeUrl:
    Value: !Sub wss://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1
  TableName:
    Value: !Ref Table
  CloudPolicyArn:
    Value: !Ref CloudPolicy
