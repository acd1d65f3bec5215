import type * as Sdk from '@aws-sdk/client-dynamodb';

/** The request and reply of each DynamoDB operation in use, as the SDK types them. */
interface Operations {
  BatchExecuteStatement: [Sdk.BatchExecuteStatementInput, Sdk.BatchExecuteStatementOutput];
  BatchGetItem: [Sdk.BatchGetItemInput, Sdk.BatchGetItemOutput];
  BatchWriteItem: [Sdk.BatchWriteItemInput, Sdk.BatchWriteItemOutput];
  CreateTable: [Sdk.CreateTableInput, object];
  DeleteItem: [Sdk.DeleteItemInput, Sdk.DeleteItemOutput];
  DeleteTable: [Sdk.DeleteTableInput, object];
  DescribeTable: [Sdk.DescribeTableInput, { Table?: Pick<Sdk.TableDescription, DescribedField> }];
  DescribeTimeToLive: [Sdk.DescribeTimeToLiveInput, Sdk.DescribeTimeToLiveOutput];
  GetItem: [Sdk.GetItemInput, Sdk.GetItemOutput];
  PutItem: [Sdk.PutItemInput, Sdk.PutItemOutput];
  Query: [Sdk.QueryInput, Sdk.QueryOutput];
  Scan: [Sdk.ScanInput, Sdk.ScanOutput];
  TransactGetItems: [Sdk.TransactGetItemsInput, Sdk.TransactGetItemsOutput];
  TransactWriteItems: [Sdk.TransactWriteItemsInput, Sdk.TransactWriteItemsOutput];
  UpdateItem: [Sdk.UpdateItemInput, Sdk.UpdateItemOutput];
  UpdateTimeToLive: [Sdk.UpdateTimeToLiveInput, Sdk.UpdateTimeToLiveOutput];
}

/** Not its dates, which only the SDK turns into `Date`s. */
type DescribedField = 'TableStatus' | 'KeySchema' | 'AttributeDefinitions';

export type Operation = keyof Operations;
export type InputOf<Name extends Operation> = Operations[Name][0];
export type OutputOf<Name extends Operation> = Operations[Name][1];
