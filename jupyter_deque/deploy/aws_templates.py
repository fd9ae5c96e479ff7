"""A deployment as two CloudFormation stacks. That of its data has no network, so it can outlast the other."""

from jupyter_deque.deploy import start_up
from jupyter_deque.deploy.options import APPS_PORTS, CONTROLLER_PORT, HEAD_ADDRESS, HUB_PORT, NETWORK, Options, Place
from jupyter_deque.model.base import Json
from jupyter_deque.model.cloud import AWS_PERMISSIONS, OWNER_TAG

HEAD_IMAGE = "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id"
NFS_PORT = 2049


def _ref(name: str) -> Json:
    return {"Ref": name}


def _arn(rest: str) -> Json:
    return {"Fn::Sub": f"arn:${{AWS::Partition}}:{rest}"}


def _in_ec2(resource: str) -> Json:
    return _arn(f"ec2:${{AWS::Region}}:${{AWS::AccountId}}:{resource}")


def _resource(type: str, *after: str, **properties: object) -> Json:
    return {"Type": f"AWS::{type}", "Properties": properties} | ({"DependsOn": list(after)} if after else {})


def _named(name: str) -> list[Json]:
    return [{"Key": "Name", "Value": name}]


def _policy(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def _allow(actions: list[str], resources: object, **conditions: Json) -> Json:
    return {"Effect": "Allow", "Action": actions, "Resource": resources} | (
        {"Condition": conditions} if conditions else {}
    )


def _template(description: str, resources: Json, outputs: Json, **parameters: str) -> Json:
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": description,
        "Metadata": {"cfn-lint": {"config": {"ignore_checks": ["W3010"]}}},  # its zones were asked of AWS
        "Parameters": {name: {"Type": type} for name, type in parameters.items()},
        "Resources": resources,
        "Outputs": {name: {"Value": value} for name, value in outputs.items()},
    }


def data(place: Place, options: Options, zones: list[str], bucket: str) -> Json:
    never_public = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")
    only_by_tls = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": [_arn(f"s3:::{bucket}"), _arn(f"s3:::{bucket}/*")],
        "Condition": {"Bool": {"aws:SecureTransport": "false"}},
    }
    resources = {
        "Bucket": _resource(
            "S3::Bucket", BucketName=bucket, PublicAccessBlockConfiguration=dict.fromkeys(never_public, True)
        ),
        "BucketPolicy": _resource("S3::BucketPolicy", Bucket=_ref("Bucket"), PolicyDocument=_policy(only_by_tls)),
        "SharedFolder": _resource(
            "EFS::FileSystem", Encrypted=True, ThroughputMode="elastic", FileSystemTags=_named(place.prefix)
        ),
        "Disk": _resource(
            "EC2::Volume",
            AvailabilityZone=zones[0],
            Size=options.disk_gib,
            VolumeType="gp3",
            Encrypted=True,
            Tags=_named(f"{place.prefix}-data"),
        ),
    }
    for name in ("Bucket", "SharedFolder", "Disk"):
        resources[name] |= {"DeletionPolicy": "Delete", "UpdateReplacePolicy": "Retain"}
    outputs = {"SharedFolder": _ref("SharedFolder"), "Disk": _ref("Disk")}
    return _template(f"The data of Deque's deployment {place.name}", resources, outputs)


def _heads_rights(subnets: list[str], bucket: str) -> Json:
    """It can rent machines only in its own network, with its tag and no role, and touch only those."""
    is_tagged, has_tag = {f"aws:RequestTag/{OWNER_TAG}": "false"}, {f"aws:ResourceTag/{OWNER_TAG}": "false"}
    own_network = [_in_ec2(f"subnet/${{{subnet}}}") for subnet in subnets] + [_in_ec2("security-group/${Machines}")]
    rest = [_arn("ec2:${AWS::Region}::image/*"), _in_ec2("network-interface/*"), _in_ec2("spot-instances-request/*")]
    tagged = [_in_ec2("instance/*"), _in_ec2("volume/*")]
    return _policy(
        _allow([action for action in AWS_PERMISSIONS.always if action.startswith("ec2:Describe")], "*"),
        _allow(["ec2:RunInstances"], own_network + rest),
        _allow(["ec2:RunInstances"], tagged, Null=is_tagged),
        _allow(["ec2:CreateTags"], _in_ec2("*/*"), StringEquals={"ec2:CreateAction": "RunInstances"}),
        _allow(["ec2:StartInstances", "ec2:TerminateInstances"], tagged[0], Null=has_tag),
        _allow(["ssm:GetParameter"], _arn("ssm:${AWS::Region}::parameter/aws/service/*")),
        _allow(["s3:ListBucket"], _arn(f"s3:::{bucket}")),
        _allow(["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], _arn(f"s3:::{bucket}/*")),
        _allow(["iam:CreateServiceLinkedRole"], "*", StringEquals={"iam:AWSServiceName": "spot.amazonaws.com"}),
    )


def _opening(first: int, last: int, **source: object) -> Json:
    return {"IpProtocol": "tcp", "FromPort": first, "ToPort": last, **source}


def _network(place: Place, zones: list[str]) -> Json:
    """Machines have public addresses to reach package indexes, which spares a NAT gateway's standing cost."""
    resources = {
        "Network": _resource("EC2::VPC", CidrBlock=NETWORK, EnableDnsHostnames=True, Tags=_named(place.prefix)),
        "Gateway": _resource("EC2::InternetGateway"),
        "GatewayAttachment": _resource(
            "EC2::VPCGatewayAttachment", VpcId=_ref("Network"), InternetGatewayId=_ref("Gateway")
        ),
        "Routes": _resource("EC2::RouteTable", VpcId=_ref("Network")),
        "RouteOut": _resource(
            "EC2::Route",
            "GatewayAttachment",
            RouteTableId=_ref("Routes"),
            DestinationCidrBlock="0.0.0.0/0",
            GatewayId=_ref("Gateway"),
        ),
    }
    for number, zone in enumerate(zones):
        subnet = _ref(f"Subnet{number}")
        resources[f"Subnet{number}"] = _resource(
            "EC2::Subnet",
            VpcId=_ref("Network"),
            AvailabilityZone=zone,
            CidrBlock=f"10.42.{16 * number}.0/20",
            MapPublicIpOnLaunch=True,
        )
        resources[f"Subnet{number}Routes"] = _resource(
            "EC2::SubnetRouteTableAssociation", SubnetId=subnet, RouteTableId=_ref("Routes")
        )
        resources[f"Subnet{number}Mount"] = _resource(
            "EFS::MountTarget",
            FileSystemId=_ref("SharedFolder"),
            SubnetId=subnet,
            IpAddress=f"10.42.{16 * number}.11",  # or it might take the head's
            SecurityGroups=[_ref("Storage")],
        )
    return resources


def _firewalls(options: Options) -> Json:
    def group(description: str, *openings: Json) -> Json:
        rules = {"SecurityGroupIngress": list(openings)} if openings else {}
        return _resource("EC2::SecurityGroup", GroupDescription=description, VpcId=_ref("Network"), **rules)

    def from_group(name: str) -> Json:
        return {"SourceSecurityGroupId": _ref(name)}

    for_people = [_opening(*ports, CidrIp=one) for one in options.allow_from for ports in ((HUB_PORT,) * 2, APPS_PORTS)]
    return {
        "Machines": group("GPU machines, which only each other can reach"),
        "BetweenMachines": _resource(
            "EC2::SecurityGroupIngress", GroupId=_ref("Machines"), IpProtocol="-1", **from_group("Machines")
        ),
        "Heads": group(
            "JupyterHub and apps for people, and the controller for its machines",
            *for_people,
            _opening(CONTROLLER_PORT, CONTROLLER_PORT, **from_group("Machines")),
        ),
        "Storage": group(
            "The shared folder", *(_opening(NFS_PORT, NFS_PORT, **from_group(one)) for one in ("Heads", "Machines"))
        ),
    }


def running(place: Place, options: Options, zones: list[str], bucket: str) -> Json:
    subnets = [f"Subnet{number}" for number in range(len(zones))]
    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    resources = _network(place, zones) | _firewalls(options)
    resources |= {
        "Role": _resource(
            "IAM::Role",
            AssumeRolePolicyDocument=_policy(trust),
            Policies=[{"PolicyName": "deque", "PolicyDocument": _heads_rights(subnets, bucket)}],
        ),
        "Profile": _resource("IAM::InstanceProfile", Roles=[_ref("Role")]),
        "Head": _resource(
            "EC2::Instance",
            "RouteOut",
            "Subnet0Routes",
            "Subnet0Mount",
            ImageId=_ref("Image"),
            InstanceType=options.head_type,
            SubnetId=_ref("Subnet0"),
            PrivateIpAddress=HEAD_ADDRESS,
            SecurityGroupIds=[_ref("Heads")],
            IamInstanceProfile=_ref("Profile"),
            MetadataOptions={"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
            BlockDeviceMappings=[
                {"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 40, "VolumeType": "gp3", "Encrypted": True}}
            ],
            UserData={"Fn::Base64": start_up.script("aws", place.region, bucket)},
            Tags=_named(f"{place.prefix}-head"),
        ),
        "DiskAttachment": _resource(
            "EC2::VolumeAttachment", InstanceId=_ref("Head"), VolumeId=_ref("Disk"), Device="/dev/sdf"
        ),
        "Address": _resource("EC2::EIP", "GatewayAttachment", Domain="vpc", InstanceId=_ref("Head")),
    }
    outputs = {name: _ref(name) for name in ("Address", "Head", "Network", "Machines", *subnets)}
    parameters = {"SharedFolder": "String", "Disk": "String", "Image": "AWS::EC2::Image::Id"}
    return _template(f"Deque's deployment {place.name}", resources, outputs, **parameters)
